package sdk

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/internal/wire/wiretest"
)

func TestCodecsAgreeWithEncodingJSON(t *testing.T) {
	wiretest.CheckReader(t, readStorageProvisionInput)
	wiretest.CheckWriter(t, appendStorageProvisionAnswer)
}

func register(t *testing.T, settings string) {
	t.Cleanup(func() { registered = plugin{} })
	HandleStorageProvision(func(in *StorageProvisionInput, settings *Value) (*StorageProvisionAnswer, error) {
		switch in.Claim.Name {
		case "abstain":
			return nil, nil
		case "fail":
			return &StorageProvisionAnswer{}, errors.New(`no "luck"`)
		}
		return &StorageProvisionAnswer{CapacityBytes: new(settings.Get(in.Claim.Name).Int(0)), MountOptions: []string{}}, nil
	})
	if err := registered.configure(settings); err != nil {
		t.Fatal(err)
	}
}

func TestReplies(t *testing.T) {
	register(t, `{"size": 5, "typo": "five"}`)
	for _, c := range []struct{ input, want string }{
		{`{"claim":{"name":"abstain"}}`, `null`},
		{`{"claim":{"name":"fail"}}`, `{"error":"no \"luck\""}`},
		{`{"claim":{"name":"typo"}}`, `{"error":"settings.typo: want a whole number, got \"five\""}`},
		{`{"claim":{"name":"size"}}`, `{"capacityBytes":5,"mountOptions":[]}`},
		{`{"claim":{"name":"unset"}}`, `{"capacityBytes":0,"mountOptions":[]}`},
		{`{"novel":[{}],"claim":{"novel":1,"name":"abstain"},"node":null}`, `null`},
		{`{"claim":{"name":7}}`, `{"error":"claim.name: want a string, got a number"}`},
	} {
		if got := string(registered.reply(nil, c.input)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.input, got, c.want)
		}
	}
}

func TestDescription(t *testing.T) {
	if got := string(registered.describe(nil)); got != `{"abi":1,"point":"","minor":0}` {
		t.Errorf("before registering: %s", got)
	}
	register(t, `{}`)
	if got := string(registered.describe(nil)); got != `{"abi":1,"point":"storage.provision","minor":0}` {
		t.Errorf("after registering: %s", got)
	}
}

func TestRegisteringTwicePanics(t *testing.T) {
	register(t, `{}`)
	defer func() {
		if message, _ := recover().(string); !strings.Contains(message, "already registered") {
			t.Errorf("got %q", message)
		}
	}()
	register(t, `{}`)
}

func TestNothingOfOneInputReachesTheNext(t *testing.T) {
	t.Cleanup(func() { registered = plugin{} })
	HandleStorageProvision(func(in *StorageProvisionInput, _ *Value) (*StorageProvisionAnswer, error) {
		in.Class.Parameters["labels"] = fmt.Sprint(len(in.Claim.Labels), in.Node != nil)
		return &StorageProvisionAnswer{Parameters: in.Class.Parameters}, nil
	})
	const many = `{"a":"","b":"","c":"","d":"","e":"","f":"","g":"","h":"","i":""}`
	for _, c := range []struct{ input, want string }{
		{`{"claim":{"labels":` + many + `},"class":{"parameters":{"x":"1"}},"node":{}}`, `{"parameters":{"labels":"9 true","x":"1"}}`},
		{`{"claim":{"labels":{"a":""}},"class":{"parameters":{"y":2`, `{"error":"class.parameters.y: want a string, got a number"}`},
		{`{"claim":{"labels":{}},"class":{"parameters":{}}}`, `{"parameters":{"labels":"0 false"}}`},
		{`{"class":{"parameters":{}}}`, `{"parameters":{"labels":"0 false"}}`},
	} {
		if got := string(registered.reply(nil, c.input)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.input, got, c.want)
		}
	}
}
