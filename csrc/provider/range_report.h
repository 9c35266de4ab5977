// Tells the user of the frames that a session's networks were not compiled for, and counts them.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "provider/log.h"
#include "runtime/range_watch.h"

namespace tidl {

// From a network file's metadata. `is_qdq` decides for files that do not say which formats their model prescribed.
Expectations read_expectations(const GraphDef& graph, std::string_view metadata, bool is_qdq);

class RangeReport {
 public:
  // `policy` is the option on_out_of_range.
  RangeReport(std::string policy, const Log& log) : policy_(std::move(policy)), log_(log) {}

  bool wanted() const { return policy_ != "ignore"; }
  // Warns once for each tensor, or throws Error.
  void add(const GraphDef& graph, std::span<const Excursion> excursions);
  // For each tensor, the frames in which it was the first to leave its range.
  std::map<std::string, int64_t> counts() const;

 private:
  const std::string policy_;
  const Log& log_;
  mutable std::mutex mutex_;
  std::map<std::string, int64_t> counts_;
};

}  // namespace tidl
