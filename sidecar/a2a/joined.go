package a2a

import (
	"cmp"
	"context"
	"slices"
	"time"

	"irca/internal/hop"
	"irca/internal/strictjson"
)

// A JoinedList answers ListTasks from the lists of several instances, each of which shows only the caller's tasks.
type JoinedList struct {
	request *Request
	tasks   []strictjson.Value
	total   int
}

// NewJoinedList returns an answer to r that has no tasks yet.
func (r *Request) NewJoinedList() *JoinedList { return &JoinedList{request: r} }

// Add reads as many of one instance's tasks as could be on the page that is asked for.
// If the instance answers with an error, Add returns that.
func (j *JoinedList) Add(ctx context.Context, instance hop.Handler, base string) (*hop.Response, error) {
	skip, size, err := j.request.window()
	if err != nil {
		return j.request.Refuse(err), nil
	}
	var tasks []strictjson.Value
	for token, pages := "", 1; ; pages++ {
		page, resp, err := j.request.readPage(ctx, instance, base, token)
		if err != nil || page.IsError {
			return resp, err
		}
		tasks = slices.AppendSeq(tasks, page.subject.Get("tasks").Elements())
		if token = page.subject.Get("nextPageToken").Text(); token == "" || len(tasks) >= skip+size || pages == maxListPages {
			total, _ := wholeNumber(page.subject.Get("totalSize")) // an ingress wrote it
			j.tasks, j.total = append(j.tasks, tasks...), j.total+total
			return nil, nil
		}
	}
}

// Answer returns the page, with the latest change first.
func (j *JoinedList) Answer() (*hop.Response, error) {
	changed := func(task strictjson.Value) time.Time {
		at, _ := time.Parse(time.RFC3339, task.Get("status").Get("timestamp").Text()) // one without a time comes last
		return at
	}
	slices.SortFunc(j.tasks, func(a, b strictjson.Value) int {
		return cmp.Or(changed(b).Compare(changed(a)), cmp.Compare(a.Get("id").Text(), b.Get("id").Text()))
	})
	skip, size, err := j.request.window()
	var page [][]byte
	for _, task := range j.tasks[min(skip, len(j.tasks)):min(skip+size, len(j.tasks))] {
		page = append(page, task.Raw())
	}
	return j.request.Answer(listResult(page, skip, size, j.total)), err
}
