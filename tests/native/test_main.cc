// Tests of what Python cannot see or arrange. scripts/checks/sanitizers.sh builds and runs them.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
