/* Layout for the simulator, which loads data in place and calls one function. */
MEMORY {
    flash (rx) : ORIGIN = $flash_start, LENGTH = $flash_size
    RAM (rw) : ORIGIN = $ram_start, LENGTH = $ram_size
}

SECTIONS {
    .text : { *(.text .text.*) } > flash
    .rodata : { *(.rodata .rodata.*) } > flash
    .data : { *(.data .data.*) } > RAM
    .bss (NOLOAD) : { *(.bss .bss.* COMMON) } > RAM
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame*) }
}
