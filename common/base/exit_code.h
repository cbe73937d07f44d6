// The exit codes that npud's programs share. Needs only the language, so the
// gate can use it.

#ifndef NPUD_COMMON_BASE_EXIT_CODE_H_
#define NPUD_COMMON_BASE_EXIT_CODE_H_

namespace npud {

inline constexpr int kExitOk = 0;
inline constexpr int kExitJobFailed = 1;
inline constexpr int kExitRefused = 2;  // Bad input or usage.
inline constexpr int kExitNoDaemon = 69;
inline constexpr int kExitSickDevice = 74;
inline constexpr int kExitQueueDeadline = 75;
inline constexpr int kExitNoPermission = 77;
inline constexpr int kExitMaxHold = 124;  // As from `timeout`.
inline constexpr int kExitCannotExecute = 126;
inline constexpr int kExitNoSuchCommand = 127;
inline constexpr int kExitKilled = 137;  // As a shell shows SIGKILL.

}  // namespace npud

#endif  // NPUD_COMMON_BASE_EXIT_CODE_H_
