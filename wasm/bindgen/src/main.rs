//! `tallygrad-bindgen WASM NAME FOLDER` writes `NAME.js`, `NAME.d.ts` and `NAME_bg.wasm`.

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [wasm, name, folder] = &arguments[..] else {
        return Err("usage: tallygrad-bindgen WASM NAME FOLDER".into());
    };
    let mut bindgen = Bindgen::new();
    bindgen.input_path(wasm).out_name(name).web(true)?.typescript(true);
    // `src/onnx.ts` starts afresh after each call.
    bindgen.reset_state_function(name == "onnx");
    Ok(bindgen.omit_default_module_path(true).generate(folder)?)
}
