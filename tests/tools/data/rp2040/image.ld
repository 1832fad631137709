/* run.js loads flash and starts with zeroed RAM. Nothing that runs uses initialized data. */
MEMORY { flash : ORIGIN = 0x10000000, LENGTH = 2M  ram : ORIGIN = 0x20000000, LENGTH = 256K }
SECTIONS
{
    .text : {
        KEEP(*(.vectors))
        decoder_start = .;
        *libdmhmm.a:(.text*) *libgcc.a:(.text*)
        decoder_end = .;
        *(.text* .rodata*)
    } > flash
    .bss (NOLOAD) : { *(.data* .bss* COMMON) end = .; } > ram
    /DISCARD/ : { *(.ARM.exidx*) }
}
