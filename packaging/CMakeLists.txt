# Files that integrate docd with the system.
