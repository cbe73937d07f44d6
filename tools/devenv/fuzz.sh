# shellcheck shell=bash
# tools/dev fuzz.

command_fuzz() {
  local seconds=${1:-600} all targets work
  [[ $seconds =~ ^[1-9][0-9]*$ ]] || die "usage: tools/dev fuzz [SECONDS] [TARGET]"
  all=$(bazel query 'attr(tags, fuzzer, //...)')
  mapfile -t targets < <(if (($# > 1)); then grep -F ":$2_fuzzer" <<<"$all"; else echo "$all"; fi)
  ((${#targets[@]})) || die "the fuzz targets are: $(sed 's/.*://; s/_fuzzer//' <<<"$all" | xargs)"
  command -v clang >/dev/null || die "libFuzzer needs clang and libclang-rt-dev"
  bazel build //deploy:designs //tests/formats:write_samples
  # Its own output base, so that the change of compiler spares the usual cache.
  work=$(bazel info output_base)-fuzz
  mkdir -p "$work/seeds"
  "$TOP/bazel-bin/tests/formats/write_samples" "$work/seeds"
  cp -RLf --no-preserve=mode "$TOP/bazel-bin/deploy/root/share/npud/designs" "$work/seeds"
  CC=clang bazel --batch --output_base="$work/bazel" build --config=asan \
    --symlink_prefix="$work/" --copt=-O1 --copt=-fsanitize=fuzzer-no-link \
    --copt=-D_GLIBCXX_ASSERTIONS --linkopt=-fsanitize-link-c++-runtime "${targets[@]}"
  ASAN_SYMBOLIZER_PATH=$(command -v llvm-symbolizer || command -v addr2line)
  export ASAN_SYMBOLIZER_PATH
  local target name
  for target in "${targets[@]}"; do
    name=${target##*:}
    say "running $name for $seconds seconds"
    mkdir -p "$work/corpus/$name"
    "$work/bin/${target/:/\/}" -max_total_time="$seconds" -max_len=16384 \
      -timeout=20 -print_funcs=0 -print_final_stats=1 \
      -artifact_prefix="$work/$name-" "$work/corpus/$name" "$work/seeds"
  done
}
