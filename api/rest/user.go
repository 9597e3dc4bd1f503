package rest

import (
	"context"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/entity"
	"github.com/millrace/millrace/internal/model"
)

const administrators = sysAdmins | tenantAdmins

type userResource struct {
	resource[auth.User, entity.UserJSON]
	*server
}

func (s *server) userRoutes() {
	users := userResource{resource[auth.User, entity.UserJSON]{s.Entities.Users, entity.UserToJSON, entity.UserJSON.Entity}, s}
	handle(s, get("/api/auth/user", anyUser, "Read the caller's user"), users.self)
	handle(s, post("/api/user", anyUser, "Create or replace a user"), users.saveAndInvite)
	handle(s, get("/api/user/{id}", anyUser, "Read a user"), users.getWithStanding)
	handle(s, del("/api/user/{id}", administrators, "Delete a user"), deleteBy(users.store.Delete))
	users.addPageOrIDs(s, get("/api/users", anyUser, "List the caller's colleagues, or read users by id"), idsParameter("user"), users.colleagues)
	handle(s, get("/api/users/info", tenantUsers, "List the caller's colleagues in brief"), users.briefColleagues)
	handle(s, get("/api/users/assign/{id}", tenantUsers, "List the users to whom an alarm can be assigned"), users.assignees)
	handle(s, get("/api/tenant/{id}/users", sysAdmins, "List a tenant's administrators"), users.listOf(auth.TypeTenant))
	handle(s, get("/api/customer/{id}/users", tenantAdmins, "List a customer's users"), users.listOf(auth.TypeCustomer))
	handle(s, post("/api/user/{id}/userCredentialsEnabled", administrators, "Enable, unlock or disable a user"), users.enable)
	handle(s, post("/api/user/{id}/operator/{operator}", sysAdmins, "Let a user control the pipeline, or no longer"), users.setOperator)
	handle(s, get("/api/user/{id}/token", administrators, "Log in as a user"), func(ctx context.Context, in *IDPath) (auth.Tokens, error) {
		return s.Auth.Impersonate(ctx, callerOf(ctx), in.ID)
	})
	handle(s, get("/api/user/tokenAccessEnabled", administrators, "Tell that administrators may log in as users"),
		func(context.Context, *none) (bool, error) { return true, nil })
}

func (r userResource) self(ctx context.Context, _ *none) (entity.UserJSON, error) {
	return r.one(r.Auth.Self(ctx, callerOf(ctx)))
}

type saveUserInput struct {
	SendActivationMail bool `query:"sendActivationMail" default:"true" doc:"Without effect while Millrace sends no mail."`
	Body               entity.UserJSON
}

func (r userResource) saveAndInvite(ctx context.Context, in *saveUserInput) (entity.UserJSON, error) {
	user, err := r.store.Save(ctx, callerOf(ctx), in.Body.Entity())
	if err == nil && in.SendActivationMail && user.Version == 1 {
		err = r.Auth.SendLink(ctx, user.Email, auth.Activation)
	}
	return r.one(user, err)
}

func (r userResource) getWithStanding(ctx context.Context, in *IDPath) (entity.UserJSON, error) {
	user, standing, err := r.Auth.User(ctx, callerOf(ctx), in.ID)
	return r.one(entity.WithStanding(user, standing), err)
}

func (r userResource) colleagues(ctx context.Context, in *PageQuery) (db.Page[entity.UserJSON], error) {
	if caller := callerOf(ctx); caller.Authority == auth.CustomerUser {
		return r.listOf(auth.TypeCustomer)(ctx, &ownedUsersInput{IDPath{caller.CustomerID}, *in})
	}
	return r.list(ctx, in)
}

type userEmailInfoJSON struct {
	ID        *model.EntityID `json:"id"`
	Email     string          `json:"email"`
	FirstName *string         `json:"firstName"`
	LastName  *string         `json:"lastName"`
}

func inBrief(users db.Page[entity.UserJSON], err error) (db.Page[userEmailInfoJSON], error) {
	return db.MapPage(users, func(u entity.UserJSON) userEmailInfoJSON {
		return userEmailInfoJSON{u.ID, u.Email, u.FirstName, u.LastName}
	}), err
}

func (r userResource) briefColleagues(ctx context.Context, in *PageQuery) (db.Page[userEmailInfoJSON], error) {
	return inBrief(r.colleagues(ctx, in))
}

// assignees are those of the caller's colleagues who can see the alarm.
func (r userResource) assignees(ctx context.Context, in *ownedUsersInput) (db.Page[userEmailInfoJSON], error) {
	caller := callerOf(ctx)
	found, err := r.Alarms.Get(ctx, caller, in.ID)
	if err != nil {
		return db.Page[userEmailInfoJSON]{}, err
	}
	if caller.Authority == auth.CustomerUser {
		return r.briefColleagues(ctx, &in.PageQuery)
	}
	return inBrief(r.page(r.store.List(ctx, caller, in.link(), entity.OfTenantOr(found.CustomerID.UUID()))))
}

type ownedUsersInput struct {
	IDPath
	PageQuery
}

func (r userResource) listOf(ownerType string) func(context.Context, *ownedUsersInput) (db.Page[entity.UserJSON], error) {
	return func(ctx context.Context, in *ownedUsersInput) (db.Page[entity.UserJSON], error) {
		return r.page(r.Entities.UsersOf(ctx, callerOf(ctx), model.EntityID{EntityType: ownerType, ID: in.ID}, in.link()))
	}
}

type enableUserInput struct {
	IDPath
	Enabled bool `query:"userCredentialsEnabled" default:"true"`
}

func (r userResource) enable(ctx context.Context, in *enableUserInput) (none, error) {
	return none{}, r.Auth.EnableUser(ctx, callerOf(ctx), in.ID, in.Enabled)
}

type operatorInput struct {
	IDPath
	Operator bool `path:"operator"`
}

func (r userResource) setOperator(ctx context.Context, in *operatorInput) (entity.UserJSON, error) {
	return r.one(r.Auth.SetOperator(ctx, callerOf(ctx), in.ID, in.Operator))
}
