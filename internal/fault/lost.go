package fault

// RowsLost is the code of differences whose rows left the source before a repair.
const RowsLost Code = "rows_lost"
