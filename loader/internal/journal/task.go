package journal

// Kind is a kind of long work. Its values are those of loader.Task.
type Kind string

const (
	Copy    Kind = "copy"
	CatchUp Kind = "catch up"
	Verify  Kind = "verify"
)

// Progress has the meaning of loader.Progress.
type Progress struct {
	Kind              Kind
	Table             string
	Done, Total, Rows int64
	Finished          bool
}

// Task reports the progress of one piece of long work.
type Task struct {
	journal *Journal
	now     Progress
}

// Begin announces a task that has total bytes to do.
func (j *Journal) Begin(kind Kind, table string, total int64) *Task {
	t := &Task{j, Progress{Kind: kind, Table: table, Total: total}}
	t.Add(0, 0)
	return t
}

func (t *Task) Add(bytes, rows int64) {
	t.update(func() {
		t.now.Done += bytes
		t.now.Rows += rows
	})
}

// Share returns the function through which one part of the task says how far it is. That part may start over.
func (t *Task) Share() func(bytes, rows int64) {
	var toldBytes, toldRows int64
	return func(bytes, rows int64) {
		t.Add(bytes-toldBytes, rows-toldRows)
		toldBytes = bytes
		toldRows = rows
	}
}

func (t *Task) Finish() {
	t.update(func() {
		t.now.Done = t.now.Total
		t.now.Finished = true
	})
}

func (t *Task) update(change func()) {
	if t.journal.progress == nil {
		return
	}
	t.journal.mu.Lock()
	defer t.journal.mu.Unlock()
	change()
	t.journal.progress(t.now)
}
