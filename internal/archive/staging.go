package archive

// StagingTable holds rows of a backup for as long as they are read.
const StagingTable = "restore_staging"
