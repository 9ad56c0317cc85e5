__credential_start = ORIGIN(CREDENTIAL);
__credential_end = ORIGIN(CREDENTIAL) + LENGTH(CREDENTIAL);

__active_start = ORIGIN(ACTIVE);
__active_end = ORIGIN(ACTIVE) + LENGTH(ACTIVE);
__dfu_start = ORIGIN(DFU);
__dfu_end = ORIGIN(DFU) + LENGTH(DFU);
__boot_state_start = ORIGIN(BOOT_STATE);
__boot_state_end = ORIGIN(BOOT_STATE) + LENGTH(BOOT_STATE);
