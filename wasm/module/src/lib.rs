//! Links the bindings into a wasm module. `module-mqtt` is this file with other features.

#![no_std]

use core::alloc::{GlobalAlloc, Layout};

use tallygrad_wasm as _;

#[global_allocator]
static ALLOCATOR: Opaque = Opaque(talc::wasm::new_wasm_dynamic_allocator());

/// Keeps talc out of line. It reads its tags from just outside a block. Inlined beside the call that
/// allocated the block, such a read is out of bounds to LLVM, which folds it and so corrupts the heap.
struct Opaque(talc::wasm::WasmDynamicTalc);

// SAFETY: every call is passed on unchanged.
unsafe impl GlobalAlloc for Opaque {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { self.0.alloc(layout) }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe { self.0.realloc(block, layout, size) }
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
