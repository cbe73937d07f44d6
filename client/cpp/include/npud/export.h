#ifndef NPUD_EXPORT_H_
#define NPUD_EXPORT_H_

// Marks what libnpud.so exports.
#define NPUD_API __attribute__((visibility("default")))

#endif  // NPUD_EXPORT_H_
