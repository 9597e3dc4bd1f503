package alarm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/millrace/millrace/internal/audit"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/db"
	"github.com/millrace/millrace/internal/model"
)

const (
	systemComment = "SYSTEM"
	userComment   = "OTHER"

	maxCommentBytes = 64 << 10
)

// Comment is ThingsBoard's AlarmCommentInfo. A save takes only ID and Comment.
type Comment struct {
	ID          *model.EntityID `json:"id" doc:"Given, the caller's comment with this id is edited."`
	CreatedTime int64           `json:"createdTime"`
	AlarmID     *model.EntityID `json:"alarmId"`
	UserID      *model.EntityID `json:"userId"`
	Type        string          `json:"type" doc:"OTHER, or SYSTEM for one that Millrace wrote."`
	Comment     json.RawMessage `json:"comment" required:"true" doc:"Any JSON; by convention an object with text."`
	Name        string          `json:"name" doc:"The comment again, as text."`
	FirstName   *string         `json:"firstName"`
	LastName    *string         `json:"lastName"`
	Email       *string         `json:"email"`
}

// alarmComment is a row of its table.
type alarmComment struct {
	ID          uuid.UUID
	CreatedTime int64
	AlarmID     uuid.UUID
	// CustomerID had the alarm when the comment was written.
	CustomerID uuid.UUID
	UserID     uuid.UUID
	Type       string
	Comment    string
}

func (c alarmComment) toJSON(authors map[uuid.UUID]auth.User) Comment {
	comment := Comment{
		ID: &model.EntityID{ID: c.ID}, CreatedTime: c.CreatedTime, AlarmID: model.IDOf(auth.TypeAlarm, c.AlarmID),
		UserID: model.IDOf(auth.TypeUser, c.UserID), Type: c.Type, Comment: json.RawMessage(c.Comment), Name: c.Comment,
	}
	if author, found := authors[c.UserID]; found {
		comment.FirstName, comment.LastName, comment.Email = author.FirstName, author.LastName, &author.Email
	}
	return comment
}

func authorOf(c *alarmComment) uuid.UUID { return c.UserID }

// note is the body of a system comment.
type note struct {
	Text    string `json:"text"`
	Subtype string `json:"subtype"`
}

func (n note) String() string {
	body, _ := json.Marshal(n) // strings always can be
	return string(body)
}

func addNote(tx *db.Tx, alarm *model.Alarm, n note) error {
	id, now := model.NewID()
	return tx.InsertRows("alarm_comment", []string{"id", "created_time", "alarm_id", "customer_id", "user_id", "type", "comment"},
		[]any{id.String(), now, alarm.ID.String(), alarm.CustomerID.String(), uuid.Nil.String(), systemComment, n.String()})
}

// commentsOn hides from a customer what was written while the alarm was another's.
func commentsOn(handle *gorm.DB, caller auth.Caller, alarm uuid.UUID) *gorm.DB {
	query := handle.Where("alarm_id = ?", alarm)
	if caller.CustomerID != uuid.Nil {
		query = query.Where("customer_id IN (?, ?)", caller.CustomerID, uuid.Nil)
	}
	return query
}

// Comments reads a page of an alarm's comments, by default oldest first.
func (s *Service) Comments(ctx context.Context, caller auth.Caller, alarm uuid.UUID, link db.PageLink) (db.Page[Comment], error) {
	if _, err := find(s.db.Read(ctx), caller, auth.Read, alarm); err != nil {
		return db.Page[Comment]{}, err
	}
	page, err := db.Paginate[alarmComment](commentsOn(s.db.Read(ctx), caller, alarm), link,
		db.Listing{Sort: map[string]string{"createdTime": "created_time", "id": "id"}})
	if err != nil {
		return db.Page[Comment]{}, err
	}
	authors, err := usersOf(s.db.Read(ctx), page.Data, authorOf)
	return db.MapPage(page, func(c alarmComment) Comment { return c.toJSON(authors) }), err
}

// SaveComment adds a comment to an alarm, or edits one of the caller's own.
func (s *Service) SaveComment(ctx context.Context, caller auth.Caller, id uuid.UUID, wanted Comment) (saved Comment, err error) {
	var body bytes.Buffer
	if len(wanted.Comment) > maxCommentBytes || json.Compact(&body, wanted.Comment) != nil || body.String() == "null" {
		return saved, model.Invalidf(`comment must be JSON of at most %d bytes, such as {"text":"Bearing replaced"}`, maxCommentBytes)
	}
	err = s.write(ctx, caller, auth.Write, id, func(tx *db.Tx, by origin, alarm model.Alarm) error {
		action := audit.CommentAdded
		row := alarmComment{AlarmID: id, UserID: caller.UserID, Type: userComment, Comment: body.String()}
		if row.ID, row.CreatedTime = model.NewID(); wanted.ID.UUID() != uuid.Nil {
			if row, err = findComment(tx, caller, id, wanted.ID.UUID()); err != nil {
				return err
			}
			if row.UserID != caller.UserID {
				return model.Forbiddenf("Only its author may edit a comment")
			}
			action, row.Comment = audit.CommentUpdated, markEdited(body.Bytes())
		}
		saved, err = s.storeComment(tx, by, action, &alarm, row)
		return err
	})
	return saved, err
}

// markEdited adds the time of the edit to a comment that is an object.
func markEdited(body []byte) string {
	var members map[string]json.RawMessage
	if json.Unmarshal(body, &members) != nil {
		return string(body)
	}
	members["edited"], members["editedOn"] = json.RawMessage("true"), strconv.AppendInt(nil, time.Now().UnixMilli(), 10)
	marked, _ := json.Marshal(members) // they have just been parsed
	return string(marked)
}

// DeleteComment puts a system comment in the place of a user's.
func (s *Service) DeleteComment(ctx context.Context, caller auth.Caller, id, comment uuid.UUID) error {
	return s.write(ctx, caller, auth.Write, id, func(tx *db.Tx, by origin, alarm model.Alarm) error {
		row, err := findComment(tx, caller, id, comment)
		if err != nil {
			return err
		}
		row.Type, row.UserID, row.Comment = systemComment, uuid.Nil, by.did("COMMENT_DELETED", "Comment was deleted").String()
		_, err = s.storeComment(tx, by, audit.CommentDeleted, &alarm, row)
		return err
	})
}

// findComment reads a comment that is to be changed.
func findComment(tx *db.Tx, caller auth.Caller, alarm, id uuid.UUID) (row alarmComment, _ error) {
	switch err := commentsOn(tx.DB, caller, alarm).Take(&row, "id = ?", id).Error; {
	case errors.Is(err, gorm.ErrRecordNotFound):
		return row, model.NotFoundf("Alarm comment with id [%s] is not found", id)
	case err != nil:
		return row, fmt.Errorf("read comment %s: %w", id, err)
	case row.Type == systemComment:
		return row, model.Invalidf("A system comment cannot be edited or deleted")
	}
	return row, nil
}

func (s *Service) storeComment(tx *db.Tx, by origin, action string, alarm *model.Alarm, row alarmComment) (Comment, error) {
	// What is written now may name the present customer's people.
	row.CustomerID = cmp.Or(row.CustomerID, alarm.CustomerID)
	if err := tx.Save(&row).Error; err != nil {
		return Comment{}, fmt.Errorf("save comment %s: %w", row.ID, err)
	}
	authors, err := usersOf(tx.DB, []alarmComment{row}, authorOf)
	if err != nil {
		return Comment{}, err
	}
	info, err := s.describe(tx, by.originator, alarm)
	if err != nil {
		return Comment{}, err
	}
	comment := row.toJSON(authors)
	document, _ := json.Marshal(comment) // its body has been parsed
	return comment, by.record(tx, action, &info, map[string]string{"comment": string(document)})
}
