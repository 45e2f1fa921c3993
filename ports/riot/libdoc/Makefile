# libdoc.c is generated beside the objects; see Makefile.include.
SRC := doc_riot.c libdoc_sources.c

include $(RIOTBASE)/Makefile.base
