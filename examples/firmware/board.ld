SECTIONS {
    .text : {
        KEEP(*(.start))
        /* Kept together, so that QEMU can count the instructions that run here. */
        library_start = .;
        *libdoc.a:*(.text*)
        *libgcc.a:*(.text*)
        *(.text.mem*)
        *mem*.o(.text)
        library_end = .;
        *(.text* .rodata* .srodata*)
    } > flash

    .data : ALIGN(4) {
        data_start = .;
        *(.data* .sdata*)
        data_end = .;
    } > ram AT > flash
    data_image = LOADADDR(.data);

    .bss : ALIGN(4) {
        bss_start = .;
        *(.bss* .sbss* COMMON)
        . = ALIGN(4);
        bss_end = .;
    } > ram

    /* In no section, so that nothing clears it. */
    board_retained = ORIGIN(ram) + LENGTH(ram) - 16;
    stack_top = board_retained;
}
ENTRY(board_start)
