module example.com/batch-discount

go 1.26

require github.com/trimtab/trimtab v0.0.0

// engine refresh writes this folder.
replace github.com/trimtab/trimtab => ./trimtab
