package lake

// StateSchema is the lake schema that holds lakeferry's own tables.
const StateSchema = "_lakeferry"

// PartialPrefix starts the name of a table that gathers the rows of an unfinished copy. It is not in StateSchema because
// DuckLake moves no table to another schema.
const PartialPrefix = "_lakeferry_partial_"
