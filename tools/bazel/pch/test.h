// library.h, and what tests include.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tools/bazel/pch/library.h"
