/* RIOT compiles only what lies in a module's folder. */
#include <doc/libdoc.c>
