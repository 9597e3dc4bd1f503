package entity

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

// UserJSON is a user as ThingsBoard writes it.
type UserJSON struct {
	ID         *model.EntityID `json:"id" doc:"Leave it out to create."`
	TenantID   *model.EntityID `json:"tenantId" doc:"Only a system administrator chooses it."`
	CustomerID *model.EntityID `json:"customerId"`
	Name       string          `json:"name" doc:"The email again."`
	auth.User
}

// UserToJSON gives ThingsBoard's form.
func UserToJSON(user auth.User) UserJSON {
	return UserJSON{
		User: user, Name: user.Email, ID: model.IDOf(auth.TypeUser, user.ID),
		TenantID: model.OwnerID(auth.TypeTenant, user.TenantID), CustomerID: model.OwnerID(auth.TypeCustomer, user.CustomerID),
	}
}

// Entity gives the stored form.
func (j UserJSON) Entity() auth.User {
	user := j.User
	user.ID, user.TenantID, user.CustomerID = j.ID.UUID(), j.TenantID.UUID(), j.CustomerID.UUID()
	return user
}

func (s *Service) userStore() *Store[auth.User] {
	return &Store[auth.User]{
		noun: "User", nameColumn: "email", toJSON: func(u *auth.User) any { return UserToJSON(*u) },
		listing: db.Listing{
			Sort:   map[string]string{"createdTime": "created_time", "name": "email", "email": "email", "firstName": "first_name", "lastName": "last_name"},
			Search: []string{"email", "first_name", "last_name"},
		},
		meta: func(u *auth.User) *model.Meta { return &u.Meta }, subject: (*auth.User).Subject,
		tenantOf: tenantOfNewUser,
		prepare:  prepareUser,
		saved: func(c *change, next, old *auth.User) error {
			if old != nil {
				return nil
			}
			return auth.InsertCredentials(c.Tx, next.ID)
		},
		deleting: func(c *change, old *auth.User) error { return auth.Retire(c.Tx, c.caller, *old, c.cascading) },
	}
}

// tenantOfNewUser puts a system administrator outside a tenant's reach, so that its attempt to make one is denied.
func tenantOfNewUser(caller auth.Caller, next *auth.User) uuid.UUID {
	switch {
	case caller.Authority == auth.SysAdmin:
		return next.TenantID
	case next.Authority == auth.SysAdmin:
		return uuid.Nil
	}
	return caller.TenantID
}

func prepareUser(c *change, next, old *auth.User) error {
	err := checkFields(
		field{"email", &next.Email, CheckName}, field{"phone", next.Phone, checkLabel},
		field{"firstName", next.FirstName, checkLabel}, field{"lastName", next.LastName, checkLabel},
	)
	if err = cmp.Or(err, next.Check()); err != nil {
		return err
	}
	if info := next.AdditionalInfo; !isNull(info) && members(info) == nil {
		return model.Invalidf("additionalInfo must be a JSON object")
	}
	// The standing that WithStanding adds comes back with each edit, and would go stale.
	if info := members(next.AdditionalInfo); info[enabledMember] != nil || info[activatedMember] != nil {
		delete(info, enabledMember)
		delete(info, activatedMember)
		next.AdditionalInfo, _ = json.Marshal(info) // it was just parsed
	}
	if old == nil {
		next.Operator = next.Authority == auth.SysAdmin
		return checkOwnersExist(c, next)
	}
	if next.Authority != old.Authority || next.CustomerID != old.CustomerID {
		return model.Invalidf("authority and customerId of a user cannot change: create another user")
	}
	next.Operator = old.Operator
	return nil
}

func checkOwnersExist(c *change, user *auth.User) error {
	switch user.Authority {
	case auth.TenantAdmin:
		if known, err := c.exists("tenant", "id = ?", user.TenantID); err != nil || !known {
			return cmp.Or(err, model.Invalidf("tenantId %s is no tenant", user.TenantID))
		}
	case auth.CustomerUser:
		known, err := c.exists("customer", "id = ? AND tenant_id = ? AND title <> ?", user.CustomerID, user.TenantID, auth.PublicCustomerTitle)
		if err != nil || !known {
			return cmp.Or(err, model.Invalidf("customerId %s is no customer of this tenant that can have users", user.CustomerID))
		}
	}
	return nil
}

const enabledMember, activatedMember = "userCredentialsEnabled", "userActivated"

// WithStanding shows in additionalInfo, as ThingsBoard does, whether the user can log in.
func WithStanding(user auth.User, standing auth.Standing) auth.User {
	info := map[string]any{}
	for name, value := range members(user.AdditionalInfo) {
		info[name] = value
	}
	info[enabledMember], info[activatedMember] = standing.Enabled, standing.Activated
	user.AdditionalInfo, _ = json.Marshal(info) // it was just parsed
	return user
}

// UsersOf lists the users of a customer, or the administrators of a tenant.
func (s *Service) UsersOf(ctx context.Context, caller auth.Caller, owner model.EntityID, link db.PageLink) (db.Page[auth.User], error) {
	found, err := s.Subject(ctx, caller, auth.Read, owner)
	if err == nil {
		err = caller.Check(auth.Read, auth.Subject{Type: auth.TypeUser, TenantID: found.TenantID, CustomerID: found.CustomerID})
	}
	if err != nil {
		return db.Page[auth.User]{}, err
	}
	users := s.db.Read(ctx).Where("tenant_id = ? AND customer_id = ?", found.TenantID, found.CustomerID)
	return s.Users.paginate(users, link, nil)
}
