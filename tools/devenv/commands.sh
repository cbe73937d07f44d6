# shellcheck shell=bash
# The commands of tools/dev. Each runs where the dependencies are.

bazel() { (cd "$TOP" && "$BAZEL" "$@"); }

# Lists the files that are or would be committed, of those matching the patterns.
project_files() {
  local file repository=$TOP/.git
  if [[ ! -e $repository ]]; then
    # An unpacked archive. An empty repository lets git apply .gitignore.
    repository=$CACHE/empty.git
    git init --quiet --bare "$repository"
  fi
  git -C "$TOP" --git-dir="$repository" --work-tree=. ls-files --cached --others --exclude-standard -- "$@" |
    while read -r file; do [[ ! -f $TOP/$file ]] || echo "$file"; done
}

out_is_current() {
  [[ -e $TOP/out/.built ]] && [[ -z $(
    cd "$TOP" && find client common daemon deploy proto tools .bazelrc WORKSPACE \
      -name __pycache__ -prune -o -type f -newer out/.built -print -quit
  ) ]]
}

command_setup() { say "everything is installed"; }

command_bazel() { bazel "$@"; }

build_install_tree() {
  step "building npud" $((900 / $(nproc))) bazel build //deploy:all_files
}

command_build() {
  mkdir -p "$TOP/out"
  (
    flock 9
    touch "$TOP/out/.building"
    build_install_tree 9>&-
    cp -R --update --remove-destination --no-preserve=ownership \
      "$TOP/bazel-bin/deploy/root/." "$TOP/out/"
    chmod -R u+w "$TOP/out"
    mv "$TOP/out/.building" "$TOP/out/.built"
  ) 9>"$TOP/out/.lock"
}

command_shell() {
  (($#)) || die "name a command, such as: tools/dev exec npusim -- xrt-smi examine"
  local xrt
  mapfile -t xrt < <("$TOP/tools/bazel/find_xrt.sh")
  export PATH=$TOP/out/bin:${xrt[2]}:$PATH
  export CPLUS_INCLUDE_PATH=$TOP/out/include${CPLUS_INCLUDE_PATH:+:$CPLUS_INCLUDE_PATH}
  export LIBRARY_PATH=$TOP/out/lib:${xrt[1]}${LIBRARY_PATH:+:$LIBRARY_PATH}
  export LD_LIBRARY_PATH=$TOP/out/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export PYTHONPATH=$TOP/out/lib/python3/dist-packages${PYTHONPATH:+:$PYTHONPATH}
  if [[ ${xrt[0]} != /usr/include ]]; then
    CPLUS_INCLUDE_PATH+=:${xrt[0]}
    LD_LIBRARY_PATH+=:${xrt[1]}
    PYTHONPATH+=:${xrt[2]%/bin}/python
  fi
  exec "$@"
}

command_exec() {
  out_is_current || command_build
  command_shell "$@"
}

command_demo() {
  command_exec python3 "$TOP/tools/demo/demo.py" "$@"
}

command_bench() {
  out_is_current || command_build
  command_shell python3 "$TOP/tools/bench/bench.py" "$@"
}

command_test() {
  local corpus=${NPUD_CORPUS:-$TOP/../shared/corpus} flags=() status=0 events
  [[ ! -d $corpus ]] || flags+=(--test_env=NPUD_CORPUS="$(realpath "$corpus")")
  [[ " $* " == *" //"* ]] || flags+=(//...)
  events=$(mktemp)
  bazel test --keep_going --build_event_json_file="$events" "${flags[@]}" "$@" || status=$?
  python3 "$TOP/tools/devenv/count_tests.py" "$events"
  rm -f "$events"
  return "$status"
}

command_compdb() {
  # Tools that read the sources need every header that the build generates.
  local headers
  mapfile -t headers < <(bazel query 'filter("\.h$", kind("generated file", //...:*))')
  bazel build //tools/bazel/pch:all "${headers[@]}" >&2
  bazel aquery --output=jsonproto --include_artifacts=false 'mnemonic(CppCompile, //...)' |
    python3 "$TOP/tools/devenv/compdb.py" "$TOP" "$(bazel info output_base)" \
      >"$TOP/compile_commands.json.$$"
  mv "$TOP/compile_commands.json.$$" "$TOP/compile_commands.json"
}

command_lint() { run_linters check "$@"; }

command_format() { run_linters fix "$@"; }

run_linters() {
  local mode=$1 files
  shift
  mapfile -t files < <(project_files "$@")
  if [[ $mode == check ]] && printf '%s\n' "${files[@]}" | grep -E '\.cc?$' >/dev/null; then
    command_compdb
  fi
  cd "$TOP" || return
  PATH=$PATH:$LINTERS/bin python3 tools/devenv/lint.py "$mode" "$LINTERS/bin" "${files[@]}"
}
