import type { Predictor } from "../../generated/onnx.js";
import { Program, runByRows } from "../program.js";
import { Resource, behind, own } from "../resource.js";
import { type Tensor, rowsOf } from "../tensor.js";
import { type InputArray, type OnnxInput, type Outline, joinInputs } from "./inputs.js";

const partsOf = behind<{ program: Program; weights: Float32Array }>(() => OnnxPredictor, "a predictor");

/** A model that is compiled to give its first output. */
export class OnnxPredictor extends Resource implements Outline {
  declare readonly inputs: OnnxInput[];
  declare readonly outputShape: number[];

  /** The output for an array for each input, with the rows first. Integers and booleans come as their values. */
  predict(arrays: Record<string, InputArray>): Tensor {
    const [{ program, weights }, { width, features }] = [partsOf(this), joinInputs(this.inputs, arrays)];
    const all: Tensor = { dtype: "f32", shape: [features.length / width, width], data: features };
    const { data, shape } = runByRows(program, weights, all.shape[0]!, (start, end) => [rowsOf(all, start, end)]);
    return { dtype: "f32", shape: [shape[0]!, ...this.outputShape], data };
  }
}

export function wrapPredictor({ program: bytes, weights, ...outline }: Predictor): OnnxPredictor {
  const program = new Program(bytes);
  return own(Object.assign(new OnnxPredictor(), outline), () => ({ program, weights, free: () => program.free() }));
}
