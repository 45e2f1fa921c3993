MEMORY {
    flash (rx) : ORIGIN = 0x80000000, LENGTH = 256K
    ram (rw) : ORIGIN = 0x80040000, LENGTH = 16K
}
