# The contract suites: every transport, through the public API alone.

check_LTLIBRARIES = test/gtest/libcommon.la
test_gtest_libcommon_la_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_gtest_libcommon_la_SOURCES = \
    test/gtest/common/main.cc \
    test/gtest/common/net.cc \
    test/gtest/common/net.h \
    test/gtest/common/util.cc \
    test/gtest/common/util.h

check_PROGRAMS += test/gtest/ucp_tests
test_gtest_ucp_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_gtest_ucp_tests_LDADD = test/gtest/libcommon.la src/uct/cuda/libdriver.la \
    src/ucp/libucp.la src/uct/libuct.la src/ucm/libucm.la src/ucs/libucs.la $(GTEST_LIBS)
test_gtest_ucp_tests_LDFLAGS = $(AM_LDFLAGS) -Wl,--export-dynamic-symbol=ibv_reg_mr_iova2
test_gtest_ucp_tests_SOURCES = \
    test/gtest/ucp/am.cc \
    test/gtest/ucp/backlog.cc \
    test/gtest/ucp/chaos.cc \
    test/gtest/ucp/close.cc \
    test/gtest/ucp/context.cc \
    test/gtest/ucp/datatype.cc \
    test/gtest/ucp/dc.cc \
    test/gtest/ucp/fixture.cc \
    test/gtest/ucp/fixture.h \
    test/gtest/ucp/gpu.cc \
    test/gtest/ucp/gpu_memory.cc \
    test/gtest/ucp/gpu_memory.h \
    test/gtest/ucp/listener.cc \
    test/gtest/ucp/match.cc \
    test/gtest/ucp/memory.cc \
    test/gtest/ucp/offload.cc \
    test/gtest/ucp/peer.cc \
    test/gtest/ucp/process.cc \
    test/gtest/ucp/rdma.cc \
    test/gtest/ucp/request.cc \
    test/gtest/ucp/rma.cc \
    test/gtest/ucp/stream.cc \
    test/gtest/ucp/tag.cc \
    test/gtest/ucp/thread.cc \
    test/gtest/ucp/wakeup.cc

check_PROGRAMS += test/gtest/uct_tests
test_gtest_uct_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_gtest_uct_tests_LDADD = test/gtest/libcommon.la src/uct/libuct.la src/ucs/libucs.la $(GTEST_LIBS)
test_gtest_uct_tests_SOURCES = \
    test/gtest/uct/am.cc \
    test/gtest/uct/crowd.cc \
    test/gtest/uct/fixture.cc \
    test/gtest/uct/fixture.h \
    test/gtest/uct/resources.cc \
    test/gtest/uct/rma.cc \
    test/gtest/uct/tag.cc \
    test/gtest/uct/shm.cc
