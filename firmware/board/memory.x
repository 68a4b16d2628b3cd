/* The emulated board has megabytes of RAM. An image may use only this much, its stack included.
   The stack gets what the statics leave. The linker's --defsym overrides either figure. */
PROVIDE(RAM_BYTES = 48K);
STATIC_BYTES = SIZEOF(.data) + SIZEOF(.bss) + SIZEOF(.uninit) + 8;
PROVIDE(STACK_BYTES = (MAX(RAM_BYTES, STATIC_BYTES + 3K) - STATIC_BYTES) & ~7);

/* The stack is below the statics, so one that overflows faults instead of changing them. */
MEMORY {
    FLASH   : ORIGIN = 0x00000000, LENGTH = 4M
    STACK   : ORIGIN = 0x20000000, LENGTH = STACK_BYTES
    RAM     : ORIGIN = 0x20000000 + STACK_BYTES, LENGTH = RAM_BYTES - STACK_BYTES
    /* The board has no NOR flash, so memory that QEMU can keep in a file stands in for it. */
    STORAGE : ORIGIN = 0x21000000, LENGTH = 16M
}

_stack_end = ORIGIN(STACK);
_stack_start = ORIGIN(STACK) + LENGTH(STACK);
_storage_start = ORIGIN(STORAGE);
_storage_end = ORIGIN(STORAGE) + LENGTH(STORAGE);
_spare_end = ORIGIN(RAM) + LENGTH(RAM);
