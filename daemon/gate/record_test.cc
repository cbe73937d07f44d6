#include "daemon/gate/record.h"

#include <gtest/gtest.h>

namespace npud::daemon {
namespace {

// As npud 0.1.0 leaves it for the npud that an upgrade starts. Never edit it.
constexpr char kVersion1[] =
    "npud-holds 1 boot 99\n"
    "context 4711 12 3456 1001 7 4 1 6162 67656d6d\n"
    "turn 4711 12 3456 1001 8 4 1 6162 \n"
    "late-turn 4711 12 3456 1001 9 4 0 6162 \n"
    "reserved 4712 13 3457 1002 10 2 0 63 \n"
    "exclusive 0 0 0 1002 11 1 0 63 \n"
    "queued-reserved 4713 14 3458 1003 12 3 0 64 \n"
    "queued-exclusive 4713 14 3458 1003 13 1 0 64 \n";

TEST(Record, ReadsVersion1Whole) {
  const absl::StatusOr<Record> record = Record::Parse(kVersion1);
  ASSERT_TRUE(record.ok()) << record.status();
  EXPECT_EQ(record->boot_id, "boot");
  EXPECT_EQ(record->marks_inode, 99U);
  EXPECT_EQ(record->damaged_lines, 0);
  ASSERT_EQ(record->grants.size(), 7U);

  const Grant& context = record->grants[0];
  EXPECT_EQ(context.kind, Grant::Kind::kContext);
  EXPECT_EQ(context.process.pid, 4711);
  EXPECT_EQ(context.process.inode, 12U);
  EXPECT_EQ(context.start_time, 3456U);
  EXPECT_EQ(context.uid, 1001U);
  EXPECT_EQ(context.request.id, 7U);
  EXPECT_EQ(context.request.count, 4);
  EXPECT_TRUE(context.marked);
  EXPECT_EQ(gate::GetText(context.request.command), "ab");
  EXPECT_EQ(gate::GetText(context.request.label), "gemm");
  EXPECT_LT(context.terms.bell, 0);
  EXPECT_EQ(record->grants[2].kind, Grant::Kind::kLateTurn);
  EXPECT_EQ(record->grants[4].request.type, gate::Request::Type::kExclude);
  EXPECT_EQ(record->grants[5].kind, Grant::Kind::kQueuedReservation);
}

TEST(Record, KeepsHowToReachASwappableContext) {
  const Record record = {
      .grants = {{.request = {.type = gate::Request::Type::kAcquire},
                  .terms = {.idle_after_ms = 250, .bell = 17}}}};
  const gate::Terms terms = Record::Parse(record.Format())->grants.at(0).terms;
  EXPECT_EQ(terms.bell, 17);
  EXPECT_EQ(terms.idle_after_ms, 250);
}

TEST(Record, KeepsScopesAndThePowerMode) {
  Record record = {
      .grants = {{.kind = Grant::Kind::kReservation,
                  .request = {.type = gate::Request::Type::kExclude},
                  .terms = {.firm = 1, .power_mode = 4}}}};
  record.grants[0].terms.scopes = {{{~uint64_t{0}, 0}, {7, 2500}}};
  const gate::Terms terms = Record::Parse(record.Format())->grants.at(0).terms;
  EXPECT_EQ(terms.firm, 1);
  EXPECT_EQ(terms.power_mode, 4);
  EXPECT_EQ(terms.scopes[0].id, ~uint64_t{0});
  EXPECT_EQ(terms.scopes[1].max_hold_ms, 2500);
  EXPECT_EQ(terms.scopes[2].id, 0U);
}

}  // namespace
}  // namespace npud::daemon
