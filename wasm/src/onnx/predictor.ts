import type { Predictor } from "../../generated/onnx.js";
import { Program } from "../program.js";
import { Resource, behind, own } from "../resource.js";
import { type Tensor, elements } from "../tensor.js";
import { type InputArray, type OnnxInput, type Outline, joinInputs } from "./inputs.js";

/** The working memory of the rows that run at once, unless one needs more. */
const PIECE_BYTES = 16 << 20;

const partsOf = behind<{ program: Program; weights: Float32Array }>(() => OnnxPredictor, "a predictor");

/** A model that is compiled to give its first output. */
export class OnnxPredictor extends Resource implements Outline {
  declare readonly inputs: OnnxInput[];
  declare readonly outputShape: number[];

  /** The output for an array for each input, with the rows first. Integers and booleans come as their values. */
  predict(arrays: Record<string, InputArray>): Tensor {
    const [{ program, weights }, { width, features }] = [partsOf(this), joinInputs(this.inputs, arrays)];
    const [rows, length] = [features.length / width, elements(this.outputShape)];
    const rowBytes = program.arenaBytes(1) - program.arenaBytes(0) + 4 * (width + length);
    const [data, most] = [new Float32Array(rows * length), Math.ceil(PIECE_BYTES / rowBytes)];
    for (let start = 0; start < rows; start += most) {
      const piece = features.subarray(start * width, (start + most) * width);
      data.set(program.run([weights, { data: piece, shape: [piece.length / width, width] }])[0]!.data, start * length);
    }
    return { dtype: "f32", shape: [rows, ...this.outputShape], data };
  }
}

export function wrapPredictor({ program: bytes, weights, ...outline }: Predictor): OnnxPredictor {
  const program = new Program(bytes);
  return own(Object.assign(new OnnxPredictor(), outline), () => ({ program, weights, free: () => program.free() }));
}
