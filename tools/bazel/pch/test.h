// The same for tests.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tools/bazel/pch/library.h"
