# Runs the command on stdin. Prints its status, or "late" or "flooded", and then its output.
# $1 is our folder, $2 the timeout, $3 the bytes kept of each end, and $4 the most to be printed.
_state=$1
mkdir -p "$1" && rm -f "$1/out" "$1/end" && cat >"$1/command" && : >"$1/out" || exit 1
exec 2>/dev/null </dev/null
set -m
(
    set +m --
    _known=" $(compgen -v | tr '\n' ' ') _known _name _status FUNCNAME PIPESTATUS "
    _save() {
        local IFS=$' \n'
        shopt -p
        export -p
        for _name in $(compgen -v); do [[ $_known == *" $_name "* ]] || declare -p "$_name"; done
        declare -f
        pwd >|"$_state/cwd"
    } >|"$_state/exports" 2>/dev/null
    [ ! -f "$_state/exports" ] || . "$_state/exports" 2>/dev/null
    [ ! -s "$_state/cwd" ] || cd "$(<"$_state/cwd")"
    trap _save EXIT
    . "$_state/command"
    _status=$?
    _save # Again, as the command may have set a trap of its own.
    exit $_status
) >>"$1/out" 2>&1 &
job=$!
echo $job >"$1/job"
(
    (sleep "$2" && echo late >"$1/end" && kill -KILL -- -$job) &
    while sleep 0.2; do
        [ "$(wc -c <"$1/out")" -le "$4" ] || { echo flooded >"$1/end"; kill -KILL -- -$job; }
    done
) >/dev/null &
wait $job
status=$?
kill -KILL -- -$!
rm -f "$1/job"
cat "$1/end" || echo $status
size=$(wc -c <"$1/out")
if [ "${size:=0}" -le $((2 * $3)) ]; then
    head -c "$size" "$1/out"
else
    head -c "$3" "$1/out"
    printf '\n[... %d bytes left out ...]\n' $((size - 2 * $3))
    tail -c "$3" "$1/out"
fi
exit 0
