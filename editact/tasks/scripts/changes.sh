# Writes all that the agent changed to the file $1, whether committed, staged or new.
# With $2, binary files are in it too.
set -e
export GIT_DIR=/var/tmp/.editact-start GIT_WORK_TREE=$PWD GIT_LITERAL_PATHSPECS=1
start=refs/editact/start
git() { command git -c core.quotePath=false -c core.fileMode=true "$@"; }
changes() { git diff-index --cached --no-renames --no-ext-diff "$@" $start; }
git read-tree $start
{
    printf '\n%s' __pycache__/ .pytest_cache/ .mypy_cache/ node_modules/ ''
    find . -mindepth 2 -name pyvenv.cfg | sed 's/^\.//; s/pyvenv.cfg$//'
} >>$GIT_DIR/info/exclude
# Git would pass over a folder that the agent made a repository of its own.
git ls-files --others --exclude-standard | grep '/$' | while read -r folder; do
    find "./$folder" -name .git -prune -exec rm -rf {} +
done
git add --all --ignore-errors || true
# The harnesses take a patch as text, and one binary hunk would void all of it.
[ -n "$2" ] || changes --numstat | while IFS="$(printf '\t')" read -r added _ name; do
    [ "$added" != - ] || printf '%s\0' "$name"
done | xargs -0 -r git reset --quiet $start --
changes --patch --binary >"$1"
