//! Links the bindings into a wasm module. It is a crate of its own for its optimisation level.

#![no_std]

use tallygrad_wasm as _;

#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
