#include <ucm/event.h>

#include <gtest/gtest.h>

namespace
{

class Ucm : public testing::Test
{
protected:
    static inline std::string heard;
    char first = 'a', second = 'b';

    // Notes the subscriber's letter and the size. Size 2 causes a nested report, as free() can.
    static void note(ucm_event_type_t type, ucm_event_t *event, void *letter)
    {
        EXPECT_EQ(UCM_EVENT_VM_UNMAPPED, type);
        EXPECT_EQ(&heard, event->vm_unmapped.address);
        heard += *static_cast<char *>(letter) + std::to_string(event->vm_unmapped.size);
        if (event->vm_unmapped.size == 2) {
            ucm_vm_munmap(&heard, 3);
        }
    }

    void TearDown() override
    {
        ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, note, &first);
        ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, note, &second);
        ucm_unset_external_event(UCM_EVENT_VM_UNMAPPED);
        heard.clear();
    }
};

TEST_F(Ucm, OnlyExternalEventsAreAvailable)
{
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucm_test_events(UCM_EVENT_VM_UNMAPPED));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, note, &first));
    EXPECT_EQ(UCS_OK, ucm_test_external_events(UCM_EVENT_VM_UNMAPPED));

    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    EXPECT_EQ(UCS_OK, ucm_test_events(UCM_EVENT_VM_UNMAPPED));
    EXPECT_EQ(UCS_OK, ucm_test_external_events(UCM_EVENT_VM_UNMAPPED));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucm_test_events(UCM_EVENT_MMAP));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucm_set_event_handler(UCM_EVENT_MMAP, 0, note, &first));
}

TEST_F(Ucm, ReportsReachSubscribersByPriority)
{
    ASSERT_EQ(UCS_OK, ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED | UCM_EVENT_FLAG_NO_INSTALL, 9,
                                            note, &second));
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    ASSERT_EQ(UCS_OK, ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, -9, note, &first));

    ucm_vm_munmap(&heard, 1);
    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, note, &first);
    ucm_vm_munmap(&heard, 2);
    EXPECT_EQ("a1b1b2b3", heard);
}

} // namespace
