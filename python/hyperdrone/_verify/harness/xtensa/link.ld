ENTRY(_start)
SECTIONS {
    . = 0x00100000;
    /* l32r reaches only backwards, so the literals come first. */
    .text : SUBALIGN(4) { *(.literal .literal.*) *(.text .text.*) }
    .vectors : ALIGN(0x1000) { *(.vectors) }
    .rodata : { *(.rodata .rodata.*) }
    . = ALIGN(0x1000);
    .data : { *(.data .data.*) }
    .bss : { *(.bss .bss.* COMMON) . = ALIGN(16) + 0x40000; __stack = .; }
}
