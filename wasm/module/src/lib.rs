//! Links the bindings into a wasm module. `module-mqtt` is this file with other features.

#![no_std]

use tallygrad_wasm as _;

/// The allocator that `std` has on this target.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
