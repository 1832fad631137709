/* The emulator's image. The library has no data, so anything writable is an error. */
SECTIONS
{
    . = 0x10000;
    .text : { *(.text .text.*) *(.rodata .rodata.* .srodata .srodata.*) }
    .data : { *(.data .data.* .sdata .sdata.* .bss .bss.* .sbss .sbss.* COMMON) }
    /DISCARD/ : { *(.ARM.exidx*) *(.eh_frame) }
}
ASSERT(SIZEOF(.data) == 0, "the library must have no globals")
