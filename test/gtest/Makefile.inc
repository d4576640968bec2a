TESTS = $(check_PROGRAMS)

# For contrib/check, which runs the programs itself.
gtest_programs = $(filter test/gtest/%,$(check_PROGRAMS))
gtest-programs: $(gtest_programs)
list-gtest-programs:
	@printf '%s\n' $(gtest_programs)
.PHONY: gtest-programs list-gtest-programs

check_PROGRAMS += test/gtest/ucm_tests
test_gtest_ucm_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_gtest_ucm_tests_LDADD = src/ucm/libucm.la -lgtest_main $(GTEST_LIBS)
test_gtest_ucm_tests_SOURCES = test/gtest/ucm/event.cc

check_PROGRAMS += test/gtest/ucs_tests
test_gtest_ucs_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_gtest_ucs_tests_LDADD = src/ucs/libucs.la -lgtest_main $(GTEST_LIBS)
test_gtest_ucs_tests_SOURCES = \
    test/gtest/ucs/async.cc \
    test/gtest/ucs/datastruct.cc \
    test/gtest/ucs/sys.cc

check_PROGRAMS += test/gtest/tcp_tests
test_gtest_tcp_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_gtest_tcp_tests_LDADD = src/uct/libuct.la src/ucs/libucs.la $(GTEST_LIBS)
test_gtest_tcp_tests_SOURCES = \
    test/gtest/common/main.cc \
    test/gtest/common/net.cc \
    test/gtest/common/util.cc \
    test/gtest/uct/tcp.cc \
    test/gtest/uct/tcp_cm.cc

include test/gtest/contract.inc

# Its own program, since nothing may have read the settings before a test forks.
check_PROGRAMS += test/gtest/settings_tests
test_gtest_settings_tests_CPPFLAGS = $(AM_CPPFLAGS) $(GTEST_CFLAGS)
test_gtest_settings_tests_LDADD = test/gtest/libcommon.la src/ucs/libucs.la $(GTEST_LIBS)
test_gtest_settings_tests_SOURCES = \
    test/gtest/ucs/config.cc \
    test/gtest/ucs/fresh.cc \
    test/gtest/ucs/fresh.h \
    test/gtest/ucs/report.cc \
    test/gtest/ucs/ucc.cc
