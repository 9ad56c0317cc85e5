REGION_ALIAS("RAM", SRAM);

/* The start of RAM outlives a reset: the start-up code spares it, and so does the bootloader. The
   note of a crash comes first, since another version of the firmware may be the one to read it. */
SECTIONS
{
  .retained ORIGIN(RAM) (NOLOAD) :
  {
    *(.retained.crash)
    *(.retained.*)
  } > RAM
}
ASSERT(SIZEOF(.retained) <= 1K, "the bootloader would overwrite part of .retained");
