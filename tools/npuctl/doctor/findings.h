// What `doctor` and `selftest` found, for people and as JSON.

#ifndef NPUD_TOOLS_NPUCTL_DOCTOR_FINDINGS_H_
#define NPUD_TOOLS_NPUCTL_DOCTOR_FINDINGS_H_

#include <string>
#include <vector>

namespace npud::doctor {

enum class Verdict { kOk, kSkipped, kWarning, kFailed };

struct Finding {
  std::string check;
  Verdict verdict = Verdict::kOk;
  std::string detail;
  std::string fix;
};

// Any text may be given; it is made printable.
class Findings {
 public:
  void Ok(const std::string& check, const std::string& detail);
  void Skip(const std::string& check, const std::string& why);
  void Warn(const std::string& check, const std::string& detail,
            const std::string& fix);
  void Fail(const std::string& check, const std::string& detail,
            const std::string& fix);

  // The device is npusim, which both forms then say.
  void set_simulated() { simulated_ = true; }
  bool simulated() const { return simulated_; }
  bool failed() const { return Count(Verdict::kFailed) > 0; }

  std::string Text() const;
  std::string Json() const;

 private:
  void Add(const Finding& finding);
  int Count(Verdict verdict) const;

  std::vector<Finding> findings_;
  bool simulated_ = false;
};

}  // namespace npud::doctor

#endif  // NPUD_TOOLS_NPUCTL_DOCTOR_FINDINGS_H_
