#ifndef START_H
#define START_H

/* The first argument is a socket that carries IP packets. With a second, libdoc is not set up. */
void start(int argc, char **argv);

#endif
