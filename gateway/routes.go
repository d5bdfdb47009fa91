package gateway

import (
	"irca/identity"
	"irca/internal/audit"
	"irca/internal/wire"
)

// routes says who may call each path. admitOperator has the rights that named operators need.
func (g *gateway) routes() map[string]route {
	const anyone, node, operator = identity.Kind(""), identity.Node, identity.Operator
	return map[string]route{
		wire.PathChallenge:  {anyone, maxRequest, handle(g.challenge)},
		wire.PathEnrol:      {anyone, maxRequest, handle(g.enrol)},
		wire.PathVoucher:    {anyone, maxRequest, handle(g.voucher)},
		wire.PathRegister:   {node, wire.MaxRegistration, handle(g.register)},
		wire.PathDeregister: {node, maxRequest, handle(g.deregister)},
		wire.PathDiscover:   {node, maxRequest, handle(g.discover)},
		wire.PathCatalogue:  {node, maxRequest, handle(g.catalogue)},
		wire.PathAuthorize:  {node, maxRequest, handle(g.authorize)},
		wire.PathFileCall:   {node, maxRequest, handle(g.fileCall)},
		wire.PathSpend:      {node, maxRequest, handle(g.spend)},
		wire.PathRefund:     {node, maxRequest, handle(g.refund)},
		wire.PathKeys:       {node, maxRequest, handle(g.keys)},
		wire.PathAudit:      {node, audit.MaxBatchBytes, g.acceptAudit},
		wire.PathJoinToken:  {operator, maxRequest, handle(g.joinToken)},
		wire.PathStatus:     {operator, maxRequest, handle(g.status)},
		wire.PathRevoke:     {operator, maxRequest, handle(g.revoke)},
		wire.PathUnrevoke:   {operator, maxRequest, handle(g.unrevoke)},
		wire.PathRotate:     {operator, maxRequest, handle(g.rotate)},
		wire.PathPending:    {operator, maxRequest, handle(g.pending)},
		wire.PathApprove:    {operator, maxRequest, handle(g.approve)},
		wire.PathReject:     {operator, maxRequest, handle(g.reject)},
		wire.PathFollow:     {operator, maxRequest, handle(g.follow)},
		wire.PathLink:       {operator, maxRequest, handle(g.link)},
		wire.PathWhy:        {operator, maxRequest, handle(g.why)},
		wire.PathRecords:    {operator, maxRequest, handle(g.records)},
	}
}
