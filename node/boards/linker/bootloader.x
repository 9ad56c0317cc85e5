REGION_ALIAS("FLASH", BOOTLOADER);

/* It stays out of the firmware's section `.retained`. */
MEMORY { RAM : ORIGIN = ORIGIN(SRAM) + 1K, LENGTH = LENGTH(SRAM) - 1K }

/* A probe that writes the bootloader also ends any swap or trial, which would otherwise undo the
   firmware that it writes next. */
SECTIONS
{
  .boot_state : { LONG(0xFFFFFFFF) } > BOOT_STATE
} INSERT AFTER .got;
