package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// replyOf is empty for an error that is not Azure's answer.
func replyOf(err error) *azcore.ResponseError {
	reply := &azcore.ResponseError{}
	errors.As(err, &reply)
	return reply
}

func status(err error) int { return replyOf(err).StatusCode }

// isAbsent is false of SubscriptionNotFound, which only says that the login is for another tenant or cloud.
func isAbsent(err error) bool {
	codes := []string{"NotFound", "ResourceNotFound", "ResourceGroupNotFound"}
	return status(err) == http.StatusNotFound && slices.Contains(codes, replyOf(err).ErrorCode)
}

func lacks(action string) error {
	return fmt.Errorf("your Azure credentials lack the right %s", action)
}

func locked(what string) error {
	return ending.Refused("a resource lock gives %s deletion protection. If it really is to go, lift that first; az lock list shows it", what)
}

func explain(err error, action string) error {
	switch reply := replyOf(err); {
	case err == nil || errors.Is(err, errNoCredentials) || errors.Is(err, context.Canceled):
		return err
	case reply.StatusCode == 0:
		return errors.New("Azure: " + cloud.OneLine(err))
	case reply.ErrorCode == "AuthorizationFailed": // a deny assignment or a policy gives another code
		return lacks(action)
	case reply.ErrorCode == "ScopeLocked":
		return locked("it")
	default:
		return fmt.Errorf("a request for %s failed, says Azure: %d %s%s", action, reply.StatusCode, reply.ErrorCode, messageOf(reply))
	}
}

func messageOf(reply *azcore.ResponseError) string {
	var body struct{ Error struct{ Message string } }
	if reply.RawResponse == nil || runtime.UnmarshalAsJSON(reply.RawResponse, &body) != nil || body.Error.Message == "" {
		return ""
	}
	return ": " + text.Clip(body.Error.Message)
}
