// Where clients find npud. Needs only the language, so the gate can use it.

#ifndef NPUD_COMMON_BASE_ENDPOINTS_H_
#define NPUD_COMMON_BASE_ENDPOINTS_H_

namespace npud {

// Names the gRPC socket. The other two sockets are its path plus a suffix.
inline constexpr char kSocketVariable[] = "NPUD_SOCKET";
inline constexpr char kDefaultSocket[] = "/run/npud/npud.sock";
inline constexpr char kBufferSocketSuffix[] = ".buffers";
inline constexpr char kGateSocketSuffix[] = ".gate";

// Begins the answer of an npud that systemd has started in vain.
inline constexpr char kCannotStart[] = "npud cannot start: ";

// Set by `npuctl exec` to a random token. One user's processes with the same
// token are one command, and share its tenancy, reservation and exclusivity.
inline constexpr char kCommandVariable[] = "NPUD_COMMAND";
// Names the work in `npuctl status`.
inline constexpr char kLabelVariable[] = "NPUD_LABEL";
// What `npuctl exec` made that when nobody gave one: its command line.
inline constexpr char kDefaultLabelVariable[] = "NPUD_DEFAULT_LABEL";

}  // namespace npud

#endif  // NPUD_COMMON_BASE_ENDPOINTS_H_
