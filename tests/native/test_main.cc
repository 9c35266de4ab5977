// Tests of what Python cannot see or arrange. scripts/test_sanitizers.sh builds and runs them.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
