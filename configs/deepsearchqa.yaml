# DeepSearchQA. The AEWM authors published no settings for it, so these are BrowseComp's.
extends: browsecomp
