MEMORY {
    flash (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    ram (rw) : ORIGIN = 0x20000000, LENGTH = 64K
}

SECTIONS {
    .text : {
        KEEP(*(.vectors))
        /* Kept together, so that QEMU can count the instructions that run here. */
        library_start = .;
        *libdoc.a:*(.text*)
        *libgcc.a:*(.text*)
        *(.text.mem*)
        *mem*.o(.text)
        library_end = .;
        *(.text* .rodata*)
    } > flash

    .data : ALIGN(4) {
        data_start = .;
        *(.data*)
        data_end = .;
    } > ram AT > flash
    data_image = LOADADDR(.data);

    .bss : ALIGN(4) {
        bss_start = .;
        *(.bss* COMMON)
        . = ALIGN(4);
        bss_end = .;
    } > ram
    stack_top = ORIGIN(ram) + LENGTH(ram);
}
ENTRY(board_start)
