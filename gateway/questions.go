package gateway

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"irca/gateway/evidence"
	"irca/gateway/store"
	"irca/internal/wire"
)

// answerWait is how long `irca why` waits for another gateway to search its logs.
const answerWait = 10 * time.Second

// explainHere returns an empty trail for an id that this gateway's logs lack.
func (g *gateway) explainHere(id string) (*evidence.Explanation, error) {
	logs, err := evidence.Open(g.DataDir)
	if err != nil {
		return nil, err
	}
	x, err := logs.Why(id)
	if errors.Is(err, evidence.ErrUnknownID) {
		return &evidence.Explanation{ID: id}, nil
	}
	return x, err
}

// explainEverywhere joins what all gateways have, since one may have granted a call and another have the ingress's log.
func (g *gateway) explainEverywhere(ctx context.Context, id string) (*evidence.Explanation, error) {
	x, err := g.explainHere(id)
	if err == nil {
		err = g.askOthers(ctx, x, id)
	}
	if err != nil {
		return nil, err
	}
	if det := x.RefusedDET(); det != "" { // whose grant does not name the refusal
		grant, err := g.explainHere(det)
		if err != nil {
			return nil, err
		}
		x.Merge(grant, "")
		return x, g.askOthers(ctx, x, det)
	}
	if len(x.Trail)+x.Unreadable+len(x.Unanswered) == 0 {
		return nil, evidence.ErrUnknownID
	}
	return x, nil
}

func (g *gateway) askOthers(ctx context.Context, x *evidence.Explanation, id string) error {
	question := wire.NewID()
	if err := g.store.Ask(g.sharing.name, question, []byte(id)); err != nil {
		return err
	}
	for giveUp := time.Now().Add(answerWait); ; time.Sleep(50 * time.Millisecond) {
		answers, err := g.store.Answers(g.sharing.name, question)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(answers, func(a store.Answer) bool { return a.Running && a.Body == nil }) && time.Now().Before(giveUp) && ctx.Err() == nil {
			continue
		}
		for _, a := range answers {
			var other *evidence.Explanation
			if json.Unmarshal(a.Body, &other) == nil && other != nil {
				x.Merge(other, a.Gateway)
			} else if !slices.Contains(x.Unanswered, a.Gateway) {
				x.Unanswered = append(x.Unanswered, a.Gateway)
			}
		}
		return nil
	}
}

// answerOthers answers null if it cannot read the logs, so that the gateway that asked need not wait.
func (g *gateway) answerOthers() error {
	for {
		question, id, err := g.store.NextQuestion(g.sharing.name)
		if question == "" {
			return err
		}
		x, failure := g.explainHere(string(id))
		body, err := json.Marshal(x)
		if failure = errors.Join(failure, err); failure != nil {
			body = []byte("null")
		}
		if err := errors.Join(failure, g.store.Answer(g.sharing.name, question, body)); err != nil {
			return err
		}
	}
}
