# Builds the fuzz targets in the current folder, with the libraries linked in, under ASan and UBSan.
# BUILD is a configured build, which names the libraries' sources.
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
ROOT := $(abspath $(HERE)/../..)
CC := clang
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS := -std=gnu11 -O0 -gline-tables-only -D_GNU_SOURCE -DENABLE_ASSERT -I$(ROOT)/src \
    -I$(BUILD) -MMD $(SANITIZE) -fsanitize=fuzzer-no-link
LIBS := $(shell pkg-config --libs inih numa libmlx5 libibverbs) -rdynamic

objects = $(patsubst %.c,%.o,$(filter %.c,$(shell \
    make -s --no-print-directory -C $(BUILD) --eval 'list:; @echo $$(src_$(1)_la_SOURCES)' list)))
LIBRARIES := $(foreach name,ucs_libucs ucm_libucm uct_libuct uct_libtern_ib ucp_libucp,\
    $(call objects,$(name)))
PERFTEST := $(addprefix src/tools/,common/cli.o $(addprefix perf/,batch.o cuda.o memory.o options.o \
    params.o usage.o))
TARGETS := settings addresses keys frames records handshake datagrams perftest

vpath %.c $(ROOT)
.SUFFIXES:
all: $(TARGETS) failures

%.o: %.c $(HERE)programs.mk
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -c -o $@ $<

$(PERFTEST): FLAGS += $(foreach f,calloc reallocarray asprintf free fopen exit,-D$f=fuzz_$f) \
    -D_exit=fuzz_exit -Dpthread_mutex_lock=pthread_mutex_trylock

src/uct/base/module.o: FLAGS += -Ddlopen=open_own_program

$(TARGETS) failures: test/fuzz/modules.o
frames records: test/fuzz/victim.o
perftest: $(PERFTEST) src/uct/cuda/driver.o
$(TARGETS): %: test/fuzz/%.o test/fuzz/fuzz.o test/faults/node.o $(LIBRARIES)
	$(CC) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(LIBS) -lm

failures: test/fuzz/failures.o test/faults/node.o $(LIBRARIES)
	ld -r -o failing.o $(LIBRARIES)
	objcopy $$(nm test/fuzz/failures.o | sed -n 's/.* T failing_\(.*\)/--redefine-sym \1=failing_\1/p') failing.o
	$(CC) $(SANITIZE) -no-pie -o $@ $(filter test/%,$^) failing.o $(LIBS) -lm

-include $(shell find . -name '*.d')
