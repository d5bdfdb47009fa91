package xds

import (
	"testing"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"irca/internal/wire"
)

func response(name, body string) *discovery.DeltaDiscoveryResponse {
	return &discovery.DeltaDiscoveryResponse{Resources: []*discovery.Resource{{Name: name, Resource: &anypb.Any{Value: []byte(body)}}}}
}

func TestWhatIsNotUnderstoodIsAnError(t *testing.T) {
	for name, body := range map[string]string{
		"quota":                "{}",
		"denial/region//south": "",
		NodeName:               `{"policy":{"name":"bank","tools":[{"glob":"*","unless":"true"}]}}`,
		KeysName:               `{"det":["AAAA"]}`,
		HeartbeatName:          "",
	} {
		if _, err := (State{}).apply(response(name, body), time.Now()); err == nil {
			t.Errorf("applied %s %s", name, body)
		}
	}
}

func TestAHeartbeatDatesTheStateAndKeepsItsEdition(t *testing.T) {
	now := time.Unix(1000, 0)
	s, err := State{Revision: 3, Edition: 7}.apply(response(HeartbeatName, `{"revision":3,"age_ms":4000}`), now)
	if err != nil || s.Edition != 7 || now.Sub(s.Heard) != 4*time.Second {
		t.Fatalf("got %+v, %v", s, err)
	}
}

func TestDenialsComeAndGoWithoutChangingEarlierStates(t *testing.T) {
	for _, kind := range wire.Kinds() {
		denial := wire.Denial{Kind: kind, Node: "bank", Name: "bank/files/read"}
		denied, err := State{}.apply(response(DenialName(denial), ""), time.Now())
		if err != nil {
			t.Fatal(err)
		}
		lifted, err := denied.apply(&discovery.DeltaDiscoveryResponse{RemovedResources: []string{DenialName(denial)}}, time.Now())
		if _, kept := denied.Denials.Get(denial); err != nil || !kept || lifted.Denials.Len() > 0 || lifted.Edition == denied.Edition {
			t.Errorf("%v: got %+v, then %+v, %v", denial, denied, lifted, err)
		}
	}
}

func TestALongSilenceMayHaveHiddenDenials(t *testing.T) {
	now := time.Unix(1000, 0)
	for _, tt := range []struct {
		silence time.Duration
		beat    string
		want    bool
	}{
		{DenialLifetime, `{"revision":5,"age_ms":0}`, true},
		{DenialLifetime, `{"revision":3,"age_ms":0}`, false},
		{DenialLifetime / 2, `{"revision":5,"age_ms":0}`, false},
	} {
		s, err := State{Revision: 3, Heard: now.Add(-tt.silence), MissedDenials: true}.apply(response(HeartbeatName, tt.beat), now)
		if err != nil || s.MissedDenials != tt.want {
			t.Errorf("after %v, %s gives %+v, %v", tt.silence, tt.beat, s, err)
		}
	}
}
