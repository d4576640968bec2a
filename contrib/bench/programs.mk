# Builds the benchmark's programs in the current directory. They are compiled against UCX, and
# the same binary runs on whichever library the loader is given.
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
ROOT := $(abspath $(HERE)/../..)
FLAGS := -std=gnu11 -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE
UCP = -isystem $(UCX)/include -L$(UCX)/lib -Wl,-rpath-link,$(UCX)/lib -lucp -luct -lucs
HEADERS := $(wildcard $(HERE)*.h)
vpath %.c $(HERE)
.SUFFIXES:

ucp: ucp.c tag.c message.c crowd.c uct.c rma.c floor.c loop.c
cost: cost.c
ucp cost: peer.c pair.c $(HEADERS)
	$(CC) $(FLAGS) -o $@ $(filter %.c,$^) $(UCP)

mpi: mpi.c loop.c pair.c $(HEADERS)
	OMPI_CC=$(CC) $(OPENMPI)/bin/mpicc $(FLAGS) -o $@ $(filter %.c,$^)

mpich: mpi.c loop.c pair.c $(HEADERS)
	MPICH_CC=$(CC) $(MPICH)/bin/mpicc $(FLAGS) -Wno-stringop-overflow -Wl,-rpath,$(MPICH)/lib -o $@ $(filter %.c,$^)

shmem: shmem.c loop.c pair.c $(HEADERS)
	OSHMEM_CC=$(CC) $(OPENMPI)/bin/oshcc $(FLAGS) -o $@ $(filter %.c,$^) -lopen-pal

$(ROOT)/configure:
	cd $(ROOT) && ./autogen.sh

tree/Makefile: | $(ROOT)/configure
	mkdir -p tree && cd tree && $(ROOT)/configure --quiet --prefix=$(CURDIR)/prefix

.PHONY: tern
tern: tree/Makefile
	$(MAKE) -C tree -j$$(nproc) install >tree/install.log
