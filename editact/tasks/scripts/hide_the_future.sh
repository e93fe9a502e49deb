# Leaves only the commits that lead to HEAD, and notes the files as the agent finds them.
set -e
git config --global --add safe.directory "$PWD" || true
git rev-parse --verify --quiet HEAD >/dev/null
git remote | while read -r name; do git remote remove "$name"; done
git for-each-ref --no-merged HEAD --format='delete %(refname)' | git update-ref --no-deref --stdin
store=$(git rev-parse --git-dir)
rm -rf "$store"/*_HEAD "$store"/logs "$store"/objects/info/commit-graph* "$store"/objects/pack/*.keep
git repack -adq
git prune --expire=now

# The note lies outside the repository, which the agent may well make anew.
own=/var/tmp/.editact-start
git init --quiet --bare $own
cp "$store/index" $own/index
cp "$store/info/exclude" $own/info/exclude 2>/dev/null || mkdir -p $own/info
tree=$(export GIT_INDEX_FILE=$own/index && git add --all && git write-tree)
git rev-list --objects "$tree" | git pack-objects --quiet --window=0 $own/objects/pack/pack >/dev/null
rm $own/index
git --git-dir=$own update-ref refs/editact/start "$tree"
